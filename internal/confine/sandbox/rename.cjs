// Each granted folder is a mount of its own, and the kernel renames nothing from one mount to another, nor onto a file
// that is one. Node, unlike mv or Python's shutil.move, then gives up. This copies instead, within the same walls.
"use strict";
const fs = require("node:fs");
const rename = { sync: fs.renameSync, callback: fs.rename, promise: fs.promises.rename };

/** @typedef {import("node:fs").PathLike} Path */

/** @param {string} path */
const beside = (path) => require("node:path").join(path, "..", `.mcpguard-${require("node:crypto").randomUUID()}`);

/** @param {Path} path */
const whole = (path) => require("node:path").resolve(path instanceof URL ? require("node:url").fileURLToPath(path) : String(path));

/**
 * Puts a file or folder in the place of another on the same mount.
 * @param {string} from
 * @param {string} to
 */
function replace(from, to) {
  try {
    rename.sync(from, to);
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EBUSY" || !fs.lstatSync(from).isFile()) throw error;
    fs.writeFileSync(to, fs.readFileSync(from));
  }
}

/**
 * Does what a rename has failed to, or else changes nothing and throws the rename's error.
 * @param {unknown} error
 * @param {Path} source
 * @param {Path} destination
 */
function move(error, source, destination) {
  const { code } = /** @type {NodeJS.ErrnoException} */ (error);
  if (code !== "EXDEV" && code !== "EBUSY") throw error;
  const [from, to] = [whole(source), whole(destination)];
  const [copy, old] = [beside(to), beside(from)];
  let taken = false;
  try {
    rename.sync(from, old); // which fails if it is guarded, or holds something that is
    rename.sync(old, from);
    require("node:child_process").execFileSync("cp", ["-a", from, copy], { stdio: "ignore" });
    rename.sync(from, old);
    taken = true;
    replace(copy, to);
  } catch {
    if (taken) rename.sync(old, from);
    throw error;
  } finally {
    fs.rmSync(copy, { recursive: true, force: true });
  }
  fs.rmSync(old, { recursive: true });
}

fs.renameSync = (from, to) => {
  try {
    rename.sync(from, to);
  } catch (error) {
    move(error, from, to);
  }
};
fs.promises.rename = (from, to) => rename.promise(from, to).catch((error) => move(error, from, to));
/** @type {(from: Path, to: Path, done: import("node:fs").NoParamCallback) => void} */
const withCallback = (from, to, done) =>
  rename.callback(from, to, (error) => {
    try {
      if (error) move(error, from, to);
    } catch (failure) {
      return done(/** @type {NodeJS.ErrnoException} */ (failure));
    }
    done(null);
  });
Object.assign(fs, { rename: withCallback });
require("node:module").syncBuiltinESMExports();
