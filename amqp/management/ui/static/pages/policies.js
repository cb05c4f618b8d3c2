import { create, get, path, put, remove } from "../lib/api.js";
import { confirmDelete, formDialog } from "../lib/dialog.js";
import { h, patch, slot } from "../lib/dom.js";
import { nameField, selectField, textField, vhostField } from "../lib/form.js";
import { quoted } from "../lib/format.js";
import { pairsField } from "../lib/pairs-field.js";
import { addButton, button, card, code, empty, heading, pairs, rowButton } from "../lib/parts.js";
import { hasTag } from "../lib/session.js";
import { table, vhostColumn } from "../lib/table.js";
import { QUEUE_SETTINGS } from "./queues.js";

const QUEUE_TARGETS = ["queues", "classic_queues", "quorum_queues"];

const POLICY = {
  url: "policies",
  noun: "policy",
  tag: "policymaker",
  targets: [...QUEUE_TARGETS, "exchanges", "all"],
  whenEmpty: empty("No policies yet", "A policy sets limits or dead-lettering for every name that matches its pattern."),
};

const OPERATOR_POLICY = {
  url: "operator-policies",
  noun: "operator policy",
  tag: "administrator",
  targets: QUEUE_TARGETS,
  whenEmpty: empty("No operator policies", "These set limits that neither a policy nor an argument can raise."),
};

const columns = [
  { title: "Name", cell: (policy) => h("span.name", {}, policy.name) },
  vhostColumn,
  { title: "Pattern", cell: (policy) => code(policy.pattern) },
  { title: "Applies to", cell: (policy) => policy["apply-to"] },
  { title: "Definition", cell: (policy) => pairs(policy.definition) },
  { title: "Priority", numeric: true, cell: (policy) => policy.priority },
];

/** Lines for the details of a queue or an exchange. */
export const policyFacts = ({ policy, operator_policy: operator, effective_policy_definition: definition }) =>
  [
    ["Policy", policy || code("")],
    operator && ["Operator policy", operator],
    (policy || operator) && definition && ["Set by policy", pairs(definition)],
  ].filter(Boolean);

export function policiesPage() {
  const [policies, operatorPolicies] = [slot(), slot()];
  const refresh = () => Promise.all([load(POLICY, policies), load(OPERATOR_POLICY, operatorPolicies)]);
  const addOperator = hasTag(OPERATOR_POLICY.tag) && button("Add operator policy", () => edit(OPERATOR_POLICY));
  const view = [
    heading("Policies", "Of those that match, the one with the highest priority applies.", addButton("Add policy", () => edit(POLICY))),
    card("Policies", policies),
    card("Operator policies", operatorPolicies, addOperator),
  ];
  return { title: "Policies", refresh, view };
}

async function load(kind, body) {
  const actions = (policy) =>
    hasTag(kind.tag) && [
      rowButton("Edit", policy.name, () => edit(kind, policy), "neutral"),
      rowButton("Delete", policy.name, () => deletePolicy(kind, policy)),
    ];
  const key = (policy) => [policy.vhost, policy.name];
  patch(body, table({ columns, key, actions, whenEmpty: kind.whenEmpty }, await get(kind.url)));
}

const urlOf = (kind, { vhost, name }) => path`${kind.url}/${vhost}/${name}`;

/** Adds a policy if none is given. */
function edit(kind, policy) {
  formDialog({
    title: policy ? `Edit ${kind.noun} ${quoted(policy.name)}` : `New ${kind.noun}`,
    text: "It applies at once, also to what exists: a length limit drops the messages beyond it.",
    verb: "Save",
    fields: [
      ...(policy ? [] : [nameField(), vhostField()]),
      textField("pattern", "Pattern", { required: true, value: policy?.pattern, hint: "A regular expression, such as ^orders\\." }),
      selectField("target", "Applies to", kind.targets, { value: policy?.["apply-to"] }),
      textField("priority", "Priority", { type: "number", required: true, value: policy?.priority ?? 0 }),
      pairsField("definition", "Definition", { known: { ...QUEUE_SETTINGS, "alternate-exchange": "text" }, value: policy?.definition }),
    ],
    async action({ pattern, target, priority, definition, ...names }) {
      const body = { pattern, "apply-to": target, priority: Number(priority), definition };
      await (policy ? put : create)(urlOf(kind, policy ?? names), body);
      return `Saved ${kind.noun} ${quoted((policy ?? names).name)}.`;
    },
  });
}

function deletePolicy(kind, policy) {
  const text = "What it matches loses these settings at once, and falls under the next one that matches.";
  confirmDelete(kind.noun, policy.name, text, () => remove(urlOf(kind, policy)));
}
