// A node-opcua client for tests, which speaks as opcua_server.js does. Its first argument is its folder.
"use strict";
const readline = require("readline");
const ua = require("node-opcua");

const store = new ua.OPCUACertificateManager({ rootFolder: process.argv[2], automaticallyAcceptUnknownCertificate: true });
let client, session, namespace;
const seen = [];

const id = (name) => (typeof name === "number" ? `i=${name}` : `ns=${namespace};s=${name}`);
const plain = ({ value, statusCode, sourceTimestamp, serverTimestamp }) => ({
  value: value.value?.displayName?.text ?? value.value,
  type: ua.DataType[value.dataType],
  status: statusCode.name,
  time: sourceTimestamp && sourceTimestamp.getTime(),
  server_time: serverTimestamp && serverTimestamp.getTime(),
});

const commands = {
  async connect({ url, mode, policy, reconnect }) {
    await commands.disconnect();
    client = ua.OPCUAClient.create({
      applicationName: "scada",
      clientCertificateManager: store,
      securityMode: ua.MessageSecurityMode[mode],
      securityPolicy: ua.SecurityPolicy[mode === "None" ? "None" : policy],
      connectionStrategy: reconnect ? { initialDelay: 200, maxDelay: 500 } : { maxRetry: 0 },
    });
    await client.connect(url);
    session = await client.createSession();
    namespace = (await session.readNamespaceArray()).indexOf("urn:softgauge");
    return namespace;
  },
  async disconnect() {
    if (client) await client.disconnect();
    client = undefined;
  },
  certificate: () => client.certificateFile,
  async read({ names }) {
    return (await session.read(names.map((name) => ({ nodeId: id(name) })))).map(plain);
  },
  async write({ name, value }) {
    const written = { value: { dataType: "Double", value } };
    return (await session.write({ nodeId: id(name), attributeId: ua.AttributeIds.Value, value: written })).name;
  },
  async browse({ name }) {
    const nodeId = name ? id(name) : "ObjectsFolder";
    const { references } = await session.browse({ nodeId, referenceTypeId: "HierarchicalReferences", includeSubtypes: true, resultMask: 63 });
    return Object.fromEntries(references.map((each) => [each.browseName.name, each.nodeId.value]));
  },
  async monitor({ names, deadband, keep }) {
    const rates = { requestedPublishingInterval: 100, requestedMaxKeepAliveCount: 10, requestedLifetimeCount: 600 };
    const subscription = await session.createSubscription2({ ...rates, publishingEnabled: true });
    const filter = deadband && new ua.DataChangeFilter({ trigger: 1, deadbandType: 1, deadbandValue: deadband });
    const items = names.map((name) => ({ nodeId: id(name), attributeId: ua.AttributeIds.Value }));
    const parameters = { samplingInterval: 0, queueSize: 10, discardOldest: true, filter: filter || null };
    const group = ua.ClientMonitoredItemGroup.create(subscription, items, parameters, ua.TimestampsToReturn.Both);
    group.on("changed", (_, value, index) => {
      if (seen.push({ name: names[index], ...plain(value), arrived: Date.now() }) > keep) seen.shift();
    });
    await new Promise((resolve, reject) => group.on("initialized", resolve).on("terminated", reject));
  },
  async subscribe_by_hand({ name }) {
    const rates = { requestedPublishingInterval: 50, requestedMaxKeepAliveCount: 2, requestedLifetimeCount: 6 };
    const { subscriptionId } = await session.createSubscription({ ...rates, publishingEnabled: true });
    const item = { itemToMonitor: { nodeId: id(name), attributeId: ua.AttributeIds.Value }, monitoringMode: "Reporting" };
    await session.createMonitoredItems({ subscriptionId, timestampsToReturn: "Both", itemsToCreate: [item] });
    return subscriptionId;
  },
  publish: () =>
    new Promise((resolve, reject) =>
      session.publish(new ua.PublishRequest({}), (error, answer) => {
        if (error) return reject(error);
        resolve([answer.subscriptionId, answer.notificationMessage.notificationData.map((each) => each.status?.name ?? "data")]);
      }),
    ),
  seen: () => seen.splice(0),
  poll({ names, seconds }) {
    const end = Date.now() + 1000 * seconds;
    const next = () => Date.now() < end && commands.read({ names }).then(next, () => {});
    for (let n = 0; n < 4; n++) next();
  },
};

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const command = JSON.parse(line);
    let reply;
    try {
      reply = { result: await commands[command.do](command) };
    } catch (error) {
      reply = { error: String(error?.message) };
    }
    process.stdout.write(`@${JSON.stringify(reply)}\n`);
  }
  process.exit(0);
}

main();
