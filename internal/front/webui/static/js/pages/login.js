import { form, textField } from "../components/form.js";
import { banner } from "../components/notices.js";
import { h } from "../lib/dom.js";
import { setCredentials } from "../lib/session.js";

/**
 * @param {() => Promise<void>} enter Tries the stored credentials.
 * @param {string} [problem] Why the user is back here.
 */
export function showLogin(enter, problem) {
  const name = textField("Username", { required: true, autocomplete: "username", autocapitalize: "none" });
  const password = textField("Password", { type: "password", autocomplete: "current-password" });
  const notice = problem ? banner("warn", problem) : undefined;
  function action() {
    notice?.remove();
    setCredentials(name.value(), password.value());
    return enter();
  }
  document.title = "Sign in · StowMQ";
  document.body.replaceChildren(h("main", { class: "login" },
    h("div", { class: "card" },
      h("img", { src: "icon.svg", alt: "" }),
      h("div", {}, h("h1", {}, "Sign in to StowMQ"), h("p", { class: "muted" }, "Use a broker account that has a management tag.")),
      notice,
      form({ fields: [name, password], submit: "Sign in", action }))));
  name.control.focus();
}
