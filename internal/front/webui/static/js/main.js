import { get, hasStatus } from "./lib/api.js";
import { errorText } from "./lib/format.js";
import { theme } from "./lib/preferences.js";
import { resumeSignIn } from "./lib/provider.js";
import { authorization, forgetCredentials, providerSession, setUser, takeSignOutReason } from "./lib/session.js";
import { untilServing } from "./pages/booting.js";
import { showLogin } from "./pages/login.js";
import { showShell } from "./shell.js";

/** Shows the pages if the broker accepts the stored credentials, and throws if not. */
async function enter() {
  try {
    setUser(await get("whoami"));
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
    const advice = providerSession() ? "The session may have ended, or the account may lack a management tag."
      : "Check the name and password, and that the user has a management tag.";
    forgetCredentials();
    throw new Error(`Sign-in refused. ${advice}`);
  }
  showShell();
}

document.documentElement.dataset.theme = theme.get();
await untilServing();
try {
  await resumeSignIn();
  await (authorization() ? enter() : showLogin(enter, takeSignOutReason()));
} catch (error) {
  await showLogin(enter, errorText(error));
}
