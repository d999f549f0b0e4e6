// Reads and writes the page's addresses, which look like #/SECTION/ID?FILTER=VALUE. All that
// chooses what is shown is in the address, so that it can be shared.

export function readAddress() {
  const [, section, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash);

  return { section, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

// Filters that are empty are left out.
export function addressOf(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();

  return `#/${path}${text && "?"}${text}`;
}

// Going to the present address loads it again.
export function navigate(address) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
