// Three real nodes, n0 to n2, that also serve HTTPS.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startBroker } from "./harness.js";

/**
 * Nodes must know each other's ports before they start.
 * @param {number} count
 */
async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => /** @type {import("node:net").AddressInfo} */ (server.address()).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Writes a cluster's secret and certificate. The caller starts the nodes, and `remove`s the files after stopping them. */
export async function prepareCluster() {
  const dir = await mkdtemp(join(tmpdir(), "stowmq-ui-"));
  const secret = join(dir, "secret");
  const certificate = join(dir, "certificate.pem");
  const key = join(dir, "key.pem");
  await writeFile(secret, "the secret of a test cluster", { mode: 0o600 });
  execFileSync("openssl", [
    "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1", "-subj", "/CN=127.0.0.1", "-keyout", key, "-out", certificate,
  ], { stdio: "pipe" });
  const [firstHttpPort, ...ports] = await freePorts(4);

  /** @param {number} i */
  const start = (i) => startBroker(`
    node_name = n${i}
    cluster_peers = ${ports.map((port, peer) => `n${peer}=127.0.0.1:${port}`).join(",")}
    cluster_secret_file = ${secret}
    listeners.https.1 = 127.0.0.1:0
    management.ssl.certfile = ${certificate}
    management.ssl.keyfile = ${key}
  `, i === 0 ? firstHttpPort : 0);
  return { start, firstUrl: `http://127.0.0.1:${firstHttpPort}`, remove: () => rm(dir, { recursive: true }) };
}

export async function startCluster() {
  const { start, remove } = await prepareCluster();
  const nodes = await Promise.all([start(0), start(1), start(2)]);
  return { nodes, stop: () => Promise.all(nodes.map((node) => node.stop())).then(remove) };
}
