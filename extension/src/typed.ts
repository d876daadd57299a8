/** Reading a number as a student types it: −0.28, 0,5, 11/2, 2.5e-3, 3×10^-4 or 5 + 0.5. */

export interface Typed {
  value: number;
  /** For a plain decimal: how many significant digits it has, and half a unit of the last. */
  digits: number;
  half: number;
}

const TOKEN = /(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan|\*\*|\S/g;
const DECIMAL = /^[-+]?(\d*)\.?(\d*)(?:(?:e|\*10(?:\^|\*\*))\(?([-+]?\d+)\)?)?$/;
const SUPERSCRIPTS = /[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+/g;

function normalised(text: string): string {
  return text
    .replace(SUPERSCRIPTS, (exponent) => `^${exponent}`)
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[−–—]/g, "-")
    .replace(/[×·⋅x]/g, "*")
    .replace(/[÷⁄]/g, "/")
    .replace("∞", "inf")
    .replace(/(\d),(?=\d)/g, text.includes(".") ? "$1" : "$1.");
}

/** Undefined if it is no number. */
export function read(text: string): Typed | undefined {
  const plain = normalised(text);
  const value = evaluate(plain.match(TOKEN) ?? []);
  if (value === undefined) return undefined;
  const decimal = DECIMAL.exec(plain.replace(/\s/g, ""));
  if (!decimal) return { value, digits: Infinity, half: 0 };
  const [, whole = "", fraction = "", exponent = "0"] = decimal;
  const digits = (whole + fraction).replace(/^0+/, "").length;
  return { value, digits, half: 0.5 * 10 ** (Number(exponent) - fraction.length) };
}

function evaluate(tokens: string[]): number | undefined {
  let isValid = true;
  const take = (...wanted: string[]) => (wanted.includes(tokens[0]!) ? tokens.shift() : undefined);
  const atom = (): number => {
    if (take("(")) {
      const inner = sum();
      isValid &&= take(")") !== undefined;
      return inner;
    }
    if (take("inf", "infinity")) return Infinity;
    if (take("nan")) return NaN;
    const number = Number(tokens.shift());
    isValid &&= !Number.isNaN(number);
    return number;
  };
  const power = (): number => {
    if (take("-")) return -power();
    if (take("+")) return power();
    const base = atom();
    return take("^", "**") ? base ** power() : base;
  };
  const product = (): number => {
    let total = power();
    for (let sign; (sign = take("*", "/"));)
      total = sign === "*" ? total * power() : total / power();
    return total;
  };
  const sum = (): number => {
    let total = product();
    for (let sign; (sign = take("+", "-"));) total += sign === "+" ? product() : -product();
    return total;
  };
  const value = sum();
  return isValid && !tokens.length ? value : undefined;
}
