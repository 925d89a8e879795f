const { env } = process;

export const config = {
  host: env.HOST ?? '127.0.0.1',
  port: Number(env.PORT ?? 3000),
  /** `express` or `fastify`. */
  platform: env.PLATFORM ?? 'express',
  /** With none, the database is PGlite: in `PGLITE_DIR`, or else in memory. */
  databaseUrl: env.DATABASE_URL,
  databasePasswordFile: env.DATABASE_PASSWORD_FILE,
  pgliteDir: env.PGLITE_DIR,
  /** With none, there is no cache, no receipt queue and no report. */
  redisUrl: env.REDIS_URL,
  /** With none, no payments are consumed. */
  kafkaBrokers: env.KAFKA_BROKERS?.split(','),
  /** Confirmations are posted here. With none, a pause stands in for the call. */
  mailUrl: env.MAIL_URL,
  /** A change to this file restarts the service. */
  configFile: env.CONFIG_FILE,
};
