// From the disk, search would need a script from the network. The pages load none, so hide its box.
// `make docs-serve` shows it.
if (location.protocol === "file:") {
  for (const part of document.querySelectorAll('.md-search, .md-header [for="__search"]')) {
    part.style.display = "none";
  }
}
