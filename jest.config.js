const SET_UP = { process: 'build-fixtures.js', services: 'build-fixtures.js', package: 'pack.js' };

// NEST=11 runs the same tests against the packages in test/nest11, and so for 11.0 and 10.
const project = (displayName, pattern, ...ignored) => ({
  displayName,
  testMatch: [`<rootDir>/${pattern}`],
  testPathIgnorePatterns: ['/node_modules/', ...ignored],
  roots: ['<rootDir>/src', '<rootDir>/test'],
  modulePathIgnorePatterns: ['/\\.build/', '/\\.versions/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': [
      'ts-jest',
      {
        useESM: true,
        tsconfig: {
          module: 'ESNext',
          moduleResolution: 'bundler',
          rootDir: '.',
          esModuleInterop: true,
        },
      },
    ],
  },
  resolver: '<rootDir>/test/support/resolver.cjs',
  setupFilesAfterEnv: ['<rootDir>/test/support/after-each.ts'],
  globalSetup: SET_UP[displayName] && `<rootDir>/test/support/${SET_UP[displayName]}`,
});

export default {
  testTimeout: 60_000,
  // Tests spend much of their time waiting for other processes.
  maxWorkers: 4,
  projects: [
    project('unit', 'src/**/*.spec.ts'),
    project('process', 'test/*/*.spec.ts', '\\.services\\.spec', '<rootDir>/test/package/'),
    project('services', 'test/*/*.services.spec.ts'),
    project('package', 'test/package/*.spec.ts'),
  ],
};
