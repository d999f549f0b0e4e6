// The container images, by name.
import { actionButton } from "../components/actions.js";
import { age, detail, mono, quiet, routeNote } from "../components/basics.js";
import { reveal, summary } from "../components/code.js";
import { pager, table } from "../components/table.js";
import { gather } from "../lib/calls.js";
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { listAllWorkers } from "./workers.js";

const CONTROL_ROUTE = "images:control_any";
const DIGEST_SHOWN = "sha256:".length + 12;

export const title = "Images";
export const route = "images:read_any";
export const showsOwn = true;

export async function load(visit) {
  const [page, workers] = await Promise.all([
    visit.call("ContainerImages/List", {
      all_owners: visit.has(route),
      page_token: visit.query.page,
    }),
    visit.has("status:read") ? listAllWorkers(visit) : [],
  ]);

  return { items: page.images, next: page.next_page_token, workers };
}

export async function listAllImages(visit) {
  const found = await gather("", Infinity, async (token) => {
    const answer = await visit.call("ContainerImages/List", {
      all_owners: true,
      page_token: token,
    });

    return [answer.images, answer.next_page_token];
  });

  return found.items;
}

// A shared image has no owner in its name.
export const ownerOf = ({ name }) => name.slice(0, Math.max(name.lastIndexOf("/"), 0));

function placeOf({ name, digest, manifest }, workers) {
  const hosts = workers.filter((worker) => worker.images.includes(`${name}@${digest}`));

  if (manifest) return quiet("the registry");
  return [...new Set(hosts.map((worker) => worker.name))].join(", ") || quiet("a worker's host");
}

// Only the broker's owner can remove a shared image.
function removeButton(image, visit) {
  const { session } = visit;
  const mayRemove = ownerOf(image)
    ? session.mayControl(ownerOf(image), CONTROL_ROUTE)
    : session.principal.role === "owner";

  return (
    mayRemove &&
    actionButton(visit, {
      verb: "Remove",
      subject: `the image ${image.name}`,
      consequence: "Jobs that name it will be refused until it is added or built again.",
      method: "ContainerImages/Remove",
      request: { name: image.name },
      done: () => `The image ${image.name} was removed.`,
    })
  );
}

export function render(found, visit) {
  return [
    !visit.has(route) &&
      routeNote("These are your own and the shared images. Seeing everyone's", route),
    visit.has(route) &&
      !visit.has(CONTROL_ROUTE) &&
      routeNote("Removing another caller's image", CONTROL_ROUTE),
    h(
      "div",
      { class: "card" },
      table({
        label: "Images",
        items: found.items,
        key: (image) => image.name,
        empty: "There are no images.",
        columns: [
          [
            "Image",
            ({ name, digest }) => [
              h("strong", {}, reveal(name)),
              detail(mono(digest.slice(0, DIGEST_SHOWN))),
            ],
            "lead title",
          ],
          ["Owner", (image) => (ownerOf(image) ? reveal(ownerOf(image)) : quiet("shared")), "name"],
          ["Kept on", (image) => placeOf(image, found.workers), "name"],
          ["Source", (image) => summary(image.source), "wide"],
          ["Age", (image) => image.created_at && age(image.created_at), "figure"],
          ["Size", (image) => size(Number(image.size)), "figure"],
          ["Action", (image) => removeButton(image, visit), "actions"],
        ],
      }),
      pager("images", visit, found, "image"),
    ),
  ];
}
