const { Test } = require('@nestjs/testing');
const { Phase } = require('nestjs-predestroy');
const { assertOrder, rehearseShutdown } = require('nestjs-predestroy/testing');
const { AppModule, Database, Routes } = require('./dist/app.module.js');

test('the executor drains before the database closes', async () => {
  const app = (
    await Test.createTestingModule({ imports: [AppModule] }).compile()
  ).createNestApplication();
  await app.init();
  app.get(Routes).order();
  const rehearsal = rehearseShutdown(app);
  await rehearsal.pauseAt(Phase.Close);
  expect(app.get(Database).finished).toBe(1);
  assertOrder(await rehearsal.finish(), ['executor mail', 'Database.close']);
});
