// Choosing a goal or a method. Both replace defaults and another goal's values, and neither loses what the user chose.

const presetValue = (preset, key) => preset[key] ?? defaultOf(key, preset.method ?? declared.options.method.default);
const hasMethodDefaults = (key) => Object.keys(declared.options[key].byMethod).length > 0;
const suits = (key, method) =>
  declared.options[key].conditions.every(([other, wanted]) => (other === "method" ? wanted.includes(method) : suits(other, method)));
const isForSomeMethods = (key) => !declared.methods.every((method) => suits(key, method));
const presetsOf = (method) => pick(declared.presets, (_, preset) => presetValue(preset, "method") === method);
const isPresetValue = (key) =>
  isDefault(key) || Object.values(presetsOf(state.values.method)).some((preset) => same(presetValue(preset, key), state.values[key]));

function chooseGoal(name) {
  const preset = declared.presets[name];
  change({ method: presetValue(preset, "method") });
  const keys = Object.values(presetsOf(state.values.method)).flatMap(Object.keys);
  const ownData = !isPresetValue("data.source");
  const free = keys.filter((key) => (SOURCE_KEYS.includes(key) ? !ownData : isPresetValue(key)));
  state.goal = name;
  change(Object.fromEntries(free.map((key) => [key, presetValue(preset, key)])));
}

// What belongs to the old method is set aside, and comes back with it. The user's own model, data and rewards
// are carried to a method that takes them, unless they chose others for it before.
function switchMethod(method) {
  const { values } = state;
  const goal = declared.presets[state.goal] ?? {};
  const isOwn = (key) => !isDefault(key) && !same(goal[key], values[key]);
  const back = state.aside[method] ?? { values: {}, borrowed: [] };
  const portable = Object.keys(values).filter((key) => isForSomeMethods(key) && !hasMethodDefaults(key));
  const leaving = (key) =>
    key !== "method" && (hasMethodDefaults(key) || portable.includes(key) || SOURCE_KEYS.includes(key) || (key in goal && !isOwn(key)));
  const next = defaultsOf(Object.keys(values).filter(leaving), method);
  Object.assign(next, pick(back.values, (key) => key in next || (key in values && isDefault(key))));

  const carried = {};
  for (const keys of [["model.id"], SOURCE_KEYS, ...portable.map((key) => [key])]) {
    const [main] = keys;
    if (!isOwn(main) || !suits(main, method) || (main in back.values && !back.borrowed.includes(main))) continue;
    for (const key of keys) delete next[key];
    carried[main] = values[main];
  }
  const borrowed = Object.keys(pick(state.carried, (key, value) => same(value, values[key])));
  state.aside[values.method] = { values: pick(changes(), leaving), borrowed, goal: state.goal };
  Object.assign(state, { carried, goal: back.goal ?? plainGoal(method) });
  revealed = new Set();
  write({ ...next, method });
}

// A fix that names another method is about the data at hand, so that data goes along.
const applyFix = (fix) => change(fix.method ? { ...pick(state.values, (key) => SOURCE_KEYS.includes(key)), ...fix } : fix);

// The goal that is nothing but the method's defaults, if there is one.
const plainGoal = (method) => Object.entries(presetsOf(method)).find(([, preset]) => Object.keys(preset).every((key) => key === "method"))?.[0] ?? null;
