// Usage: node aedes.js PORT. Each line of input is the JSON list of patterns that are denied from then on.
// It answers each line once it is in force. A denial closes the connection, as it always does in aedes.

const net = require("net");
const readline = require("readline");

async function main() {
  const { Aedes } = await import("aedes");
  let denied = [];
  const refusal = (client, what) =>
    client?.id.startsWith("softgauge") && denied.some(pattern => pattern.test(what)) ? new Error("denied") : null;
  const broker = await Aedes.createBroker({
    authorizePublish: (client, packet, done) => done(refusal(client, `write ${packet.topic}`)),
    authorizeSubscribe: (client, asked, done) => done(refusal(client, `read ${asked.topic}`), asked),
  });
  const server = net.createServer({ noDelay: true }, broker.handle);
  await new Promise(listening => server.listen(Number(process.argv[2]), "127.0.0.1", listening));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    denied = JSON.parse(line).map(pattern => new RegExp(pattern));
    console.log("ok");
  }
  process.exit();
}

main();
