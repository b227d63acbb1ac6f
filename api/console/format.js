// Numbers and times, for people.

export const count = (n) => Math.round(n).toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
// Rounds down, so that only a perfect share reads as 100%.
export const percent = (share) => `${Math.floor(share * 10000) / 100}%`;
export const ago = (time) => `${duration(Math.max((Date.now() - Date.parse(time)) / 1000, 0))} ago`;

export function duration(seconds) {
  if (seconds === null) return "unknown";
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86400)} days`;
}
