/** Where a `.vgs`'s bytes come from: a server, a file, or the page itself. */

export interface ByteSource {
  /** The bytes in order, as they arrive. There are fewer only where the file ends. */
  stream(start: number, end: number, signal: AbortSignal): AsyncIterable<Uint8Array>;
}

export async function readRange(source: ByteSource, start: number, end: number, signal: AbortSignal) {
  const chunks: Uint8Array[] = [];
  for await (const chunk of source.stream(start, end, signal)) chunks.push(chunk);
  return bytesOf(new Blob(chunks as BlobPart[]));
}

export const bytesOf = async (blob: Blob | Response) => new Uint8Array(await blob.arrayBuffer());

export function blobSource(blob: Blob): ByteSource {
  return {
    async *stream(start, end) {
      yield await bytesOf(blob.slice(start, end));
    },
  };
}
