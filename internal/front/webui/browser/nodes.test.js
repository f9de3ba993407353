// What the pages say of other nodes, on three of them and over HTTPS.

import assert from "node:assert/strict";
import { clusterTest, row, visit } from "./fixture.js";
import { see } from "./harness.js";

clusterTest("the pages work over HTTPS", async (page) => {
  await visit(page, "nodes");
  await see(row(page, "n2"), "running");
  assert.match(page.url(), /^https:/);
});
