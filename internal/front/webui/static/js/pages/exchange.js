/** @import { Exchange } from "../types.js" */
import { alterButton } from "../components/alter.js";
import { features } from "../components/badges.js";
import { bindDialog, bindingTable } from "../components/bindings.js";
import { deleteButton } from "../components/delete-button.js";
import { detailPage } from "../components/detail.js";
import { delayedType, flowDiagram } from "../components/flow.js";
import { button, card, columns, facts, pageHeader } from "../components/layout.js";
import { cardList } from "../components/list.js";
import { emptyState } from "../components/notices.js";
import { publishDialog } from "../components/publish.js";
import { declaredFacts } from "../components/settings.js";
import { exchangeArguments } from "../components/table-field.js";
import { ratesChart } from "../components/traffic.js";
import { h, update } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { History } from "../lib/history.js";
import { defaultExchange, exchangePath } from "../lib/links.js";

/**
 * @param {AbortSignal} lifetime
 * @param {string} vhost
 * @param {string} name
 */
export function exchangePage(lifetime, vhost, name) {
  const target = exchangePath({ vhost, name });
  const isDefault = name === defaultExchange;
  /** @type {History<Exchange>} */
  const history = new History();

  /**
   * @param {"source" | "destination"} end The end of the bindings that this exchange is at.
   * @param {string} empty
   */
  const bindings = (end, empty) =>
    cardList(lifetime, { ...bindingTable, source: { path: `${target}/bindings/${end}` }, empty: [empty] });

  return detailPage(lifetime, target, `Exchange “${name}”`, (/** @type {Exchange} */ { internal, type }) => {
    const summary = h("span", { class: "badges" });
    const settings = h("dl", { class: "facts padded" });
    const rates = ratesChart(history, { In: "publish_in", Out: "publish_out" });
    return {
      content: [
        pageHeader(isDefault ? "(AMQP default)" : name, summary,
          !internal && button("Publish message", () => publishDialog({ vhost, name }), "primary"),
          !name.startsWith("amq.") && deleteButton(target, "exchange", name)),
        card("Where its messages go", isDefault
          ? emptyState("To the queue that the routing key names", "Every queue is bound to the default exchange by its own name.")
          : flowDiagram(lifetime, { vhost, name })),
        columns(rates.element, card("Settings", settings,
          !name.startsWith("amq.") && alterButton(target, "exchange", exchangeArguments()))),
        !isDefault && card("Bindings from this exchange", bindings("source", "Nothing is bound to it"),
          button("Add a binding", () => bindDialog({ vhost, source: name }), "small")),
        !isDefault && card("Bindings to this exchange", bindings("destination", "No other exchange sends to it")),
      ],
      show(exchange) {
        history.add(exchange);
        update(summary, h("span", {}, `${exchange.type} exchange`), features(exchange));
        update(settings, facts([["Type", exchange.type], ...declaredFacts(exchange)]),
          type === delayedType && facts([["Messages waiting", count(exchange.messages_delayed)]]));
        rates.draw();
      },
    };
  });
}
