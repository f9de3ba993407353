import { form, nameField, textField } from "../components/form.js";
import { banner } from "../components/notices.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { beginSignIn } from "../lib/provider.js";
import { tryCredentials } from "../lib/session.js";

/**
 * @param {() => Promise<void>} enter Tries the stored credentials.
 * @param {string} [problem] Why the user is back here.
 */
export async function showLogin(enter, problem) {
  /** @type {{oauth_enabled?: boolean, oauth_disable_basic_auth?: boolean}} */
  const ways = await get("auth").catch(() => ({}));
  const hint = ways.oauth_enabled ? "Use an account that has a management tag." : "Use a broker account that has a management tag.";
  const name = nameField("Username", { required: true, autocomplete: "username" }, { kind: "user" });
  const password = textField("Password", { type: "password", autocomplete: "current-password" });
  const notice = problem ? banner("warn", problem) : undefined;
  function action() {
    notice?.remove();
    return tryCredentials(name.value(), password.value(), enter);
  }
  document.title = "Sign in · StowMQ";
  document.body.replaceChildren(h("main", { class: "login" },
    h("div", { class: "card" },
      h("img", { src: "icon.svg", alt: "" }),
      h("div", {}, h("h1", {}, "Sign in to StowMQ"), h("p", { class: "muted" }, hint)),
      notice,
      ways.oauth_enabled && form({ fields: [], submit: "Sign in with your company account", action: beginSignIn }),
      !ways.oauth_disable_basic_auth && form({ fields: [name, password], submit: "Sign in", action }))));
  name.control.focus();
}
