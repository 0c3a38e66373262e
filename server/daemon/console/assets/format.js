// Numbers and times, as people read them.

export const count = (number) => number.toLocaleString("en");

export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

export const members = (ids) => `${ids.length === 1 ? "member" : "members"} ${ids.join(", ")}`;

export const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 1 ? 2 : number < 10 ? 1 : 0 });

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  return `${rounded(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms) {
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"]];
  const [size, unit] = units.find(([size]) => ms >= 2 * size) ?? [1000, "s"];
  return `${Math.floor(Math.max(ms, 0) / size)} ${unit}`;
}

/** In the browser's time zone. Swedish happens to write it year first. */
export const time = (ms) => (ms ? new Date(ms).toLocaleString("sv") : "–");
