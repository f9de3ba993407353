// What may be wrong with a name that the broker would accept. These are warnings: a name may have to match one that exists.

/** @typedef {[pattern: RegExp, warning: string]} Doubt */

/** @type {Doubt[]} Characters that nobody would know to be there. */
const unseen = [
  [/^\s/, "It begins with a space, which is part of it and cannot be seen."],
  [/\s$/, "It ends with a space, which is part of it and cannot be seen."],
  [/\s\s/, "It has two spaces in a row, which are easy to take for one."],
  [/[\p{Cc}\p{Default_Ignorable_Code_Point}]|[^\S ]/u, "It has a character that cannot be seen, or that looks like a space and is none."],
];

/** @type {Doubt} */
const dots = [/^\.\.?$/, "A browser cannot address this name, so only stowmq ctl could manage it."];

/** By what the text is. */
const doubts = {
  text: unseen,
  name: [...unseen, dots],
  user: [...unseen, dots, /** @type {Doubt} */ ([/:/, "HTTP ends a user's name at the first colon, so this user could never sign in here or call the API."])],
};

/** @typedef {keyof typeof doubts} NameKind */

/**
 * Returns the classes for showing a name. One with a part that cannot be seen gets a frame, which shows where it ends.
 * @param {string} name
 */
export const nameClasses = (name) => (warningAbout(name, "text") ? "name framed" : "name");

/**
 * @param {string} name
 * @param {NameKind} kind
 */
export function warningAbout(name, kind) {
  return doubts[kind].find(([pattern]) => pattern.test(name))?.[1];
}
