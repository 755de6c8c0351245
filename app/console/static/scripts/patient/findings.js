// What the dose check found in the active orders.

import { h } from "../ui/dom.js";
import { sentence, worstFirst } from "../ui/format.js";
import { notice } from "../ui/parts.js";

export function findings({ flags, conflicts, not_checked: notChecked, caveats }) {
  const found = ({ severity, message, source }) =>
    notice(severity, h("b", {}, `${sentence(severity)}. `), message, source && ` (${source})`);
  const gap = ({ drug, reason }) => notice("info", h("b", {}, `Not checked: ${drug}. `), reason);
  return [
    worstFirst([...flags, ...conflicts]).map(found),
    notChecked.map(gap),
    caveats.map((text) => notice("info", text)),
    flags.length + conflicts.length === 0 && h("p", {}, "No active order is flagged."),
  ];
}
