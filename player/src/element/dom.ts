type Tag = keyof HTMLElementTagNameMap;

/** Strings among `children` become text, never markup. */
export function element<T extends Tag>(
  tag: T,
  properties: Partial<HTMLElementTagNameMap[T]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[T] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Setting a property costs a layout even when its value stays the same. */
export function assignChanged<T extends object>(target: T, values: Partial<T>): void {
  for (const key of Object.keys(values) as (keyof T)[]) {
    if (target[key] !== values[key]) target[key] = values[key] as T[keyof T];
  }
}

export function labelled(text: string, control: HTMLElement): HTMLLabelElement {
  control.ariaLabel = text;
  return element("label", {}, element("span", {}, text), control);
}

export function select(values: Record<string, string>, value: string): HTMLSelectElement {
  const options = Object.entries(values).map(([text, each]) => new Option(text, each, false, each === value));
  return element("select", {}, ...options);
}

export function checkbox(checked: boolean, onChange: (isChecked: boolean) => void): HTMLInputElement {
  const box = element("input", { type: "checkbox", checked });
  box.onchange = () => onChange(box.checked);
  return box;
}
