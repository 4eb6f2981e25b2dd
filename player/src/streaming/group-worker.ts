/** A worker, and how far it has been sent through one group. */

import type { DecodeReply, DecodeRequest } from "./worker.ts";

declare const WORKER_SOURCE: string; // worker.ts, bundled by build.mjs

let workerUrl: string | undefined;

export interface SentFrame {
  group: number;
  number: number;
  packs: boolean;
}

export class GroupWorker {
  group = -1;
  /** The index in the group of the next frame to send. */
  next = 0;
  readonly sent: SentFrame[] = [];
  private readonly worker: Worker;

  constructor(onReply: (sent: SentFrame, reply: DecodeReply) => void, onError: () => void) {
    workerUrl ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
    this.worker = new Worker(workerUrl);
    this.worker.onerror = onError;
    this.worker.onmessage = ({ data }: MessageEvent<DecodeReply>) => onReply(this.sent.shift() as SentFrame, data);
  }

  send(number: number, request: DecodeRequest): void {
    this.sent.push({ group: this.group, number, packs: request.packs });
    this.next++;
    this.worker.postMessage(request, [request.bytes.buffer, ...(request.spare ? [request.spare] : [])]);
  }

  stop(): void {
    this.worker.terminate();
  }
}
