// What forms and pages have only for streams.

/** @import { Queue } from "../types.js" */
/** @import { Preset } from "./table-field.js" */
import { bytes, count, milliseconds } from "../lib/format.js";
import { tiles } from "./layout.js";

/** @type {Preset} As a policy spells it. */
export const maxAge = ["Max age of a stream", "max-age", "String"];

/** @type {Preset[]} The arguments that a stream may gain or lose at any time. */
export const streamArguments = [
  ["Max age, such as 7D", "x-max-age", "String"],
  ["Max bytes", "x-max-length-bytes", "Number"],
  ["Deduplication", "x-message-deduplication", "Boolean"],
];

/** @param {Queue} stream */
export function streamFigures(stream) {
  const { first_offset: first, next_offset: next } = stream;
  return tiles([
    ["Kept", count(stream.messages), "until a limit drops them"],
    ["First offset", first === next ? count(undefined) : count(first), "of the oldest message"],
    ["Next offset", count(next), "for the next message"],
    ["Size", bytes(stream.message_bytes), "of message bodies"],
    ["Oldest message", milliseconds(stream.oldest_message_age_ms || undefined), "time in the stream"],
    ["Consumers", count(stream.consumers), "subscribed now"],
    ["Lag", count(stream.consumer_lag), "of the slowest consumer"],
  ]);
}
