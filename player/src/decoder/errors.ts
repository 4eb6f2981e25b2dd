/** Its message is a sentence for the person who watches. */
export class PlayerError extends Error {}

/** Its message is a fragment, such as "a frame ends too early". */
export class DamagedData extends Error {}

export function check(holds: boolean, fault: string): asserts holds {
  if (!holds) throw new DamagedData(fault);
}
