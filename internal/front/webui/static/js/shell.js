// The frame around every page: navigation, preferences, alarms and whether the broker answers.

/** @import { Choice } from "./components/form.js" */
/** @import { Section } from "./routes.js" */
/** @import { Overview } from "./types.js" */
import { findBox } from "./components/find-box.js";
import { options, selectField } from "./components/form.js";
import { icon } from "./components/icons.js";
import { button } from "./components/layout.js";
import { banner, emptyState, toasts } from "./components/notices.js";
import { get } from "./lib/api.js";
import { brokerEvents, namesAt, overviews } from "./lib/broker.js";
import { h, update } from "./lib/dom.js";
import { errorText } from "./lib/format.js";
import { currentAddress, link } from "./lib/links.js";
import { refreshAll, watch } from "./lib/live.js";
import { refreshSeconds, theme, vhostFilter } from "./lib/preferences.js";
import { watchPulse } from "./lib/pulse.js";
import { currentUser, may, signOut } from "./lib/session.js";
import { groups, resolve } from "./routes.js";

const forever = new AbortController().signal;
const alarmCauses = { memory: "Memory use is over its limit", disk: "Free disk space is under its limit" };

const main = h("main", { class: "stack", tabindex: -1 });
const navigation = h("nav", { "aria-label": "Main" });
const crumbs = h("div", { class: "crumbs" });
const outage = h("div");
const notices = h("div", { class: "stack" });
const vhosts = preferenceSelect("Virtual host", vhostFilter, [], showPage);
let leavePage = new AbortController();

export function showShell() {
  const user = currentUser();
  document.body.replaceChildren(
    button("Skip to content", () => main.focus(), "skip"),
    h("div", { class: "shell" },
      h("aside", {},
        h("a", { class: "brand", href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "StowMQ"),
        navigation,
        h("div", { class: "account" },
          h("div", {}, h("strong", {}, user.name), h("small", {}, user.tags.join(", "))),
          button("Sign out", signOut, "small"))),
      h("div", { class: "workspace" }, topBar(), h("div", { class: "content stack" }, outage, notices, main))),
    toasts);

  window.addEventListener("hashchange", () => {
    showPage();
    main.focus({ preventScroll: true });
    window.scrollTo(0, 0);
  });
  document.addEventListener("keydown", searchOnSlash);
  watchBroker();
  showPage();
}

function topBar() {
  const refresh = preferenceSelect("Refresh", refreshSeconds, [["2", "2 s"], ["5", "5 s"], ["30", "30 s"], ["0", "Paused"]], refreshAll);
  const themes = preferenceSelect("Theme", theme, [["system", "System"], ["light", "Light"], ["dark", "Dark"]], () => {
    document.documentElement.dataset.theme = theme.get();
  });
  return h("header", { class: "top-bar" }, crumbs, findBox, vhosts.element, refresh.element, themes.element);
}

/**
 * @param {string} label
 * @param {typeof theme} preference
 * @param {Choice[]} choices
 * @param {() => void} apply
 */
function preferenceSelect(label, preference, choices, apply) {
  const field = selectField(label, choices, preference.get());
  field.control.addEventListener("change", () => {
    preference.set(field.value());
    apply();
  });
  return field;
}

function showPage() {
  leavePage.abort();
  leavePage = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();

  const route = resolve(currentAddress().target);
  const trail = route ? [route.section.title, ...route.names] : ["Not found"];
  document.title = `${trail.at(-1)} · StowMQ`;
  update(crumbs, trail.map((text, i) =>
    route && i === 0 && trail.length > 1 ? link(route.section.path, text) : h("span", {}, text)));
  update(navigation, navigationLinks(route?.section));
  // On a phone the links are one long line. scrollIntoView would also move the place where Tab starts.
  navigation.scrollLeft += (navigation.querySelector("[aria-current]")?.getBoundingClientRect().left ?? 0) - window.innerWidth / 3;
  vhosts.element.hidden = !route?.section.byVhost || route.names.length > 0;

  main.replaceChildren();
  if (!route) update(main, emptyState("There is no such page", link("", "Go to the overview")));
  else if (!allowed(route.section)) update(main, emptyState(`This page needs the ${[route.section.needs].flat().join(" or ")} tag`));
  else update(main, route.page(leavePage.signal, ...route.names));
}

/** @param {Section} section */
function allowed({ needs }) {
  return !needs || [needs].flat().some(may);
}

/** @param {Section | undefined} current */
function navigationLinks(current) {
  return Object.entries(groups).flatMap(([heading, sections]) => {
    const links = sections.filter(allowed).map((section) =>
      h("a", { href: `#/${section.path}`, "aria-current": section === current && "page" }, icon(section.icon), section.title));
    return links.length ? [h("span", {}, heading), ...links] : [];
  });
}

function watchBroker() {
  /** @type {{pulse?: unknown, overview?: unknown}} Why each has failed, if its latest try has. */
  const failures = {};
  /** @param {typeof failures} latest */
  function showOutage(latest) {
    const { pulse, overview } = Object.assign(failures, latest);
    const failure = pulse ?? overview;
    update(outage, Boolean(failure) && banner("warn", h("strong", {}, `${errorText(failure)} `), "What you see may be out of date."));
  }

  void watchPulse((pulse) => showOutage({ pulse }));
  watch(forever, {
    load: (signal) => Promise.all([/** @type {Promise<Overview>} */ (get("overview", signal)), namesAt("vhosts", signal)]),
    show([overview, names]) {
      overviews.add(overview);
      showOutage({ pulse: undefined, overview: undefined });
      update(notices, troubles(overview));
      showVhosts(names);
      brokerEvents.dispatchEvent(new Event("overview"));
    },
    fail: (overview) => showOutage({ overview }),
  });
}

/** @param {Overview} overview */
function troubles({ alarms = [], waiting_for: absent, unreachable_nodes: down }) {
  const banners = alarms.map(({ node, resource }) =>
    banner("bad", h("strong", {}, `${alarmCauses[resource]} on ${node}. `), "Publishers are blocked until it recovers."));
  if (absent) {
    banners.unshift(banner("bad", h("strong", {}, `This node has no majority, and is waiting for ${absent.join(", ")}. `),
      "Replicated queues and changes are out of service here. A dash is a figure that is unknown, and lists lack what those nodes hold."));
  } else if (down) {
    banners.unshift(banner("warn", h("strong", {}, down.length === 1 ? `The node ${down} is down. ` : `The nodes ${down.join(", ")} are down. `),
      "Lists and totals lack the clients there, and unreplicated queues there are out of service. ", may("monitoring") && link("nodes", "See the nodes")));
  }
  return banners;
}

/** @param {string[]} names */
function showVhosts(names) {
  update(vhosts.control, options([["", "All"], ...names]));
  if (vhostFilter.get() && !names.includes(vhostFilter.get())) {
    vhostFilter.set("");
    if (!vhosts.element.hidden) showPage();
  }
  if (vhosts.value() !== vhostFilter.get()) vhosts.control.value = vhostFilter.get();
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || typing || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
}
