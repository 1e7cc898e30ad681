// panel.py puts still.js and full_screen.js in the same module.

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    getSelection().selectAllChildren(code);
    button.textContent = "Press Ctrl+C";
  }
}

// Python draws; markup.py has escaped every string that is not its own.
export default {
  initialize: ({ model }) => renewStills(model),
  render({ model, el }) {
    const picture = document.createElement("div");
    const show = () => {
      picture.innerHTML = model.get("markup");
    };
    picture.className = "gv-picture";
    picture.addEventListener("click", ({ target }) => {
      if (target.matches(".gv-code button")) copy(target);
    });
    el.classList.add("gv-view");
    el.append(fullScreenButton(), picture);
    standInForStill(model, el);
    show();
    model.on("change:markup", show);
    return () => model.off("change:markup", show);
  },
};
