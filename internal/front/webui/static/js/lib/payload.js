// The ways to write a payload. The bytes may be only the start of one.

const hexRow = 16;
const deepestIndent = 24;

/** Characters that show as nothing, or that reorder the text around them. A line's end and a tab are not among them. */
const unseen = /[^\P{Cc}\t\n\r]|\p{Bidi_Control}|\ufeff/gu;

/** @param {string} base64 */
export function fromBase64(base64) {
  const binary = atob(base64);
  return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
}

/** @param {Uint8Array} data */
export function asBase64(data) {
  const parts = [];
  for (let at = 0; at < data.length; at += 8192) parts.push(String.fromCharCode(...data.subarray(at, at + 8192)));
  return btoa(parts.join(""));
}

/**
 * Leaves out a character of which a start has only the first bytes.
 * @param {Uint8Array} data
 * @param {boolean} isWhole
 */
const decode = (data, isWhole) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(data, { stream: !isWhole });

/**
 * Tells whether the text is all that there is to see.
 * @param {Uint8Array} data
 * @param {boolean} isWhole
 */
export const isText = (data, isWhole) => !/[^\P{Cc}\t\n\r]|\ufffd/u.test(decode(data, isWhole));

/**
 * @param {Uint8Array} data
 * @param {boolean} isWhole
 */
export const asText = (data, isWhole) => visible(decode(data, isWhole));

/** @param {string} text */
function visible(text) {
  return text.replace(unseen, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `\\u${code.toString(16).padStart(4, "0")}`; // 0x2400 begins their pictures
  });
}

/**
 * Indents JSON, or returns undefined if it is none. Only white space changes, so numbers keep all their digits.
 * @param {Uint8Array} data
 */
export function asJson(data) {
  const text = decode(data, true);
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, deepestIndent))}`;
  return visible(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    if (token === ":") return ": ";
    return token.startsWith('"') ? token : token.replace(/\s/g, "");
  }));
}

/** @param {Uint8Array} data */
export const asHexLine = (data) => Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/**
 * Returns rows that begin with their offset.
 * @param {Uint8Array} data
 */
export function asHex(data) {
  const width = Math.max(4, data.length.toString(16).length);
  const rows = [];
  for (let at = 0; at < data.length; at += hexRow) {
    rows.push(`${at.toString(16).padStart(width, "0")}  ${asHexLine(data.subarray(at, at + hexRow))}`);
  }
  return rows.join("\n");
}
