/** What kafkajs needs to be a member of a group on librdkafka's mock cluster. */
export const MOCK_CLUSTER_CONSUMER = {
  sessionTimeout: 6000,
  heartbeatInterval: 500,
  maxWaitTimeInMs: 100,
};
