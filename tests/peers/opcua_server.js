// A node-opcua server for tests. Options come as JSON in the first argument. It takes one JSON command a
// line on standard input, answers each on standard output after "@", and ends when its input does.
"use strict";
const options = JSON.parse(process.argv[2]);

if (options.skew) {
  const RealDate = Date;
  const now = () => RealDate.now() + 1000 * options.skew;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args) => (args.length ? new RealDate(...args) : new RealDate(now())),
    get: (target, key) => (key === "now" ? now : target[key]),
  });
}

if (options.hide_message_size) {
  const { Socket } = require("net");
  const { write } = Socket.prototype;
  Socket.prototype.write = function (data, ...rest) {
    if (Buffer.isBuffer(data) && data.toString("latin1", 0, 4) === "ACKF") data.fill(0, 20, 28);
    return write.call(this, data, ...rest);
  };
}

const path = require("path");
const readline = require("readline");
const ua = require("node-opcua");

const variables = new Map();
const folders = new Map();
let server, space, namespace;
let serviceLevel = options.service_level ?? 255;

function variant(type, value) {
  if (typeof value === "string" && type !== "String") {
    value = type === "DateTime" ? new Date(value) : Number(value);
  }
  if (type === "Int64") value = ua.coerceInt64(String(value));
  if (type === "UInt64") value = ua.coerceUInt64(String(value));
  const arrayType = Array.isArray(value) && !type.endsWith("Int64") ? "Array" : "Scalar";
  return new ua.Variant({ dataType: type, arrayType, value });
}

function folder(names) {
  if (!names.length) return space.rootFolder.objects;
  const key = names.join("/");
  if (!folders.has(key)) {
    folders.set(key, namespace.addFolder(folder(names.slice(0, -1)), { browseName: names.at(-1) }));
  }
  return folders.get(key);
}

function write(name, value, status = "Good", time = new Date()) {
  const { node, type } = variables.get(name);
  node.setValueFromSource(variant(type, value), ua.StatusCodes[status], time);
}

const commands = {
  add({ tags }) {
    for (const [name, tag] of Object.entries(tags)) {
      const type = tag.type ?? "Double";
      const node = namespace.addVariable({
        organizedBy: folder((tag.folder ?? "Plant").split("/")),
        browseName: tag.browse_name ?? name,
        description: tag.description,
        nodeId: `s=${name}`,
        dataType: type,
        valueRank: Array.isArray(tag.value) ? 1 : -1,
        minimumSamplingInterval: tag.fastest ?? 0,
      });
      if (tag.unit) {
        const unit = ua.makeEUInformation("C62", tag.unit, tag.unit);
        const value = { dataType: "ExtensionObject", value: unit };
        const browseName = { name: "EngineeringUnits", namespaceIndex: 0 };
        namespace.addVariable({ propertyOf: node, browseName, dataType: "EUInformation", value });
      }
      variables.set(name, { node, type });
      const past = tag.history ?? [];
      const stamp = (seconds) => new Date(1000 * (seconds + (options.skew ?? 0)));
      if (tag.history) {
        if (past.length) write(name, past[0][1], past[0][2], stamp(past[0][0]));
        space.installHistoricalDataNode(node, { maxOnlineValues: 1000000 });
      }
      if (tag.endless_page) {
        const dataValues = tag.endless_page.map(([at, value]) => ({
          sourceTimestamp: stamp(at),
          value: { dataType: "Double", value },
        }));
        const page = { continuationPoint: Buffer.from("more"), historyData: new ua.HistoryData({ dataValues }) };
        node.historyRead = async () => new ua.HistoryReadResult(page);
      }
      for (const [seconds, value, status] of past.slice(1)) write(name, value, status, stamp(seconds));
      if (tag.value !== undefined) write(name, tag.value, tag.status);
    }
  },
  set({ values, status, age }) {
    const time = new Date(Date.now() - 1000 * age);
    for (const [name, value] of Object.entries(values)) write(name, value, status, time);
  },
  remove({ name }) {
    space.deleteNode(variables.get(name).node);
    variables.delete(name);
  },
  drive({ formulas, every }) {
    const signals = Object.entries(formulas).map(([name, text]) => [name, new Function("t", `return ${text}`)]);
    setInterval(() => {
      const t = Date.now() / 1000 - (options.skew ?? 0);
      for (const [name, signal] of signals) if (variables.has(name)) write(name, signal(t));
    }, 1000 * every);
  },
  pause_history({ name }) {
    variables.get(name).node.varHistorian.push = async () => {};
  },
  service_level({ level }) {
    serviceLevel = level;
  },
  fastest_publishing({ seconds }) {
    ua.Subscription.minimumPublishingInterval = 1000 * seconds;
  },
  end_subscriptions() {
    for (const subscription of subscriptions()) subscription.$session.deleteSubscription(subscription.id);
  },
  mute_items() {
    for (const item of items()) item.setMonitoringMode(ua.MonitoringMode.Disabled);
  },
  mute_last_subscription() {
    subscriptions().at(-1)._stop_timer();
  },
  set_capabilities({ capabilities }) {
    Object.assign(server.engine.serverCapabilities, capabilities);
  },
  counts() {
    const summary = server.engine.serverDiagnosticsSummary;
    return {
      sessions: server.engine.currentSessionCount,
      sessions_ever: summary.cumulatedSessionCount,
      subscriptions: subscriptions().length,
      subscriptions_ever: summary.cumulatedSubscriptionCount,
      items: items().length,
      sampling: items().map((item) => item.samplingInterval / 1000),
    };
  },
};

const subscriptions = () =>
  Object.values(server.engine._sessions).flatMap((session) => session.publishEngine?.subscriptions ?? []);
const items = () =>
  subscriptions().flatMap((subscription) =>
    Array.from(subscription.getMonitoredItems().serverHandles, (id) => subscription.getMonitoredItem(id)),
  );

const answer = (reply) => process.stdout.write(`@${JSON.stringify(reply)}\n`);

async function main() {
  const modes = options.modes ?? ["None"];
  const policies = options.policies ?? ["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"];
  const pki = (name, automaticallyAcceptUnknownCertificate) =>
    new ua.OPCUACertificateManager({
      rootFolder: path.join(options.folder, name),
      automaticallyAcceptUnknownCertificate,
    });
  server = new ua.OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port: options.port,
    resourcePath: options.path,
    transportSettings: options.message_size && {
      adjustTransportLimits: () => ({
        receiveBufferSize: 8192,
        sendBufferSize: 8192,
        maxMessageSize: options.message_size,
        maxChunkCount: 9000,
      }),
    },
    securityModes: modes.map((mode) => ua.MessageSecurityMode[mode]),
    securityPolicies: [...(modes.includes("None") ? ["None"] : []), ...policies].map((p) => ua.SecurityPolicy[p]),
    serverCertificateManager: pki("pki", options.trust_clients ?? true),
    userCertificateManager: pki("users", false),
    allowAnonymous: !options.users,
    userManager: { isValidUser: (name, password) => Boolean(password) && options.users?.[name] === password },
    defaultSecureTokenLifetime: 1000 * (options.channel_lifetime ?? 600),
    disableDiscovery: options.no_discovery,
    maxConnectionsPerEndpoint: 50,
    serverCapabilities: {
      maxSessions: 50,
      minSupportedSampleRate: 10,
      maxMonitoredItemsPerSubscription: 100000,
      operationLimits: options.limits ?? {},
    },
  });
  await server.initialize();
  if (options.clear_passwords) {
    // node-opcua can take a password in clear, but has no option that advertises it.
    const token = new ua.UserTokenPolicy({ policyId: "clear", tokenType: ua.UserTokenType.UserName });
    for (const description of server.endpoints[0].endpointDescriptions()) description.userIdentityTokens = [token];
  }
  space = server.engine.addressSpace;
  space.findNode("i=2267").bindVariable({ get: () => variant("Byte", serviceLevel) }, true);
  for (const uri of options.namespaces_before ?? []) {
    // The same names in another namespace, to catch a client that keeps an old index.
    const other = space.registerNamespace(uri);
    for (const name of options.names) {
      const value = { dataType: "Double", value: -999 };
      other.addVariable({ browseName: name, nodeId: `s=${name}`, dataType: "Double", value });
    }
  }
  namespace = space.registerNamespace(options.namespace);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const command = JSON.parse(line);
    try {
      answer({ result: command.do === "start" ? await server.start() : commands[command.do](command) });
    } catch (error) {
      answer({ error: error.stack });
    }
  }
  process.exit(0);
}

main().catch((error) => {
  answer({ error: error.stack });
  process.exit(1);
});
