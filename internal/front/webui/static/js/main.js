import { get, hasStatus } from "./lib/api.js";
import { errorText } from "./lib/format.js";
import { theme } from "./lib/preferences.js";
import { authorization, forgetCredentials, setUser } from "./lib/session.js";
import { untilServing } from "./pages/booting.js";
import { showLogin } from "./pages/login.js";
import { showShell } from "./shell.js";

/** Shows the pages if the broker accepts the stored credentials, and throws if not. */
async function enter() {
  try {
    setUser(await get("whoami"));
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
    forgetCredentials();
    throw new Error("Sign-in refused. Check the name and password, and that the user has a management tag.");
  }
  showShell();
}

document.documentElement.dataset.theme = theme.get();
await untilServing();
if (authorization()) enter().catch((/** @type {unknown} */ error) => showLogin(enter, errorText(error)));
else showLogin(enter);
