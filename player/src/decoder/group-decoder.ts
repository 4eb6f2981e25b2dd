/** Decodes one closed group, a frame at a time. */

import type { FrameEntry, GroupHead } from "./group.ts";
import { coefficientCount, NODE, NODE_WIDTHS, planesOf } from "./layout.ts";
import type { PlaneReader } from "./plane-reader.ts";
import { Table } from "./table.ts";
import { Version1Reader } from "./version-1.ts";
import { Version2Reader } from "./version-2.ts";

export class GroupDecoder {
  readonly table: Table;
  private readonly reader: PlaneReader;
  private decoded = 0;
  private born = 0;

  constructor(readonly head: GroupHead) {
    this.table = new Table(planesOf(head.shDegree));
    this.reader = new (head.version === 1 ? Version1Reader : Version2Reader)(this.table);
  }

  /** `bytes` are the next frame's. After an error the decoder is of no more use. */
  advance(bytes: Uint8Array): void {
    const { table, reader, head } = this;
    const entry = head.frames[this.decoded++];
    const mostValues = table.count + entry.splats * (16 + 3 * coefficientCount(head.shDegree)) + 16 * entry.nodes + 64;
    reader.startFrame(bytes, entry.births, mostValues);
    table.remove(reader.deadRows(table.count + entry.births - entry.splats));
    if (table.count) this.changeSurvivors();
    if (entry.births) this.addBirths(entry);
    reader.finishFrame();
  }

  private changeSurvivors(): void {
    const { table, reader } = this;
    for (const plane of table.planes) {
      table.add(plane, reader.survivors(plane));
      if (plane.index !== NODE) continue;
      table.checkNodes();
      NODE_WIDTHS.forEach((width, part) => {
        table.addToNodes(part, reader.nodePart(part, table.nodeCount, width), this.head.nodeSteps[part]);
      });
      table.move();
    }
  }

  private addBirths({ births, nodes }: FrameEntry): void {
    const { table, reader, head } = this;
    const first = table.count;
    table.append(births, nodes);
    for (const plane of table.planes) {
      table.add(plane, reader.births(plane, first), first);
      table.addPredictions(plane, first);
    }
    table.checkNodes();
    if (head.ids === "stored") table.ids.set(reader.storedIds(births), first);
    const firstId = (BigInt(head.frames[0].number) << 32n) + BigInt(this.born);
    for (let row = 0; head.ids === "counted" && row < births; row++) table.ids[first + row] = firstId + BigInt(row);
    this.born += births;
  }
}
