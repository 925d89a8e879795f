import { readFileSync } from 'node:fs';
import { Logger } from '@nestjs/common';
import pg from 'pg';
import { config } from '../config.js';

export interface Connection {
  query(sql: string, parameters?: unknown[]): Promise<{ rows: unknown[] }>;
  end(): Promise<void>;
}

export async function connect({
  databaseUrl,
  databasePasswordFile,
  pgliteDir,
} = config): Promise<Connection> {
  if (!databaseUrl) {
    const { PGlite } = await import('@electric-sql/pglite');
    const embedded = await PGlite.create(pgliteDir);
    return {
      query: (sql, parameters) => embedded.query(sql, parameters),
      end: () => embedded.close(),
    };
  }
  const url = new URL(databaseUrl);
  if (databasePasswordFile)
    url.password = encodeURIComponent(readFileSync(databasePasswordFile, 'utf8').trim());
  return new pg.Pool({ connectionString: url.href }).on('error', (error) =>
    Logger.error(error, 'Database'),
  );
}
