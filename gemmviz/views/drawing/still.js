const REST_MS = 500;

// Asks for a new still once the controls have come to rest, so that making it never delays a move.
function renewStills(model) {
  let timer;
  model.on("change:draws", () => {
    clearTimeout(timer);
    timer = setTimeout(() => model.send("at rest"), REST_MS);
  });
  // JupyterLab updates a display only in the page that ran its cell. This serves a page opened since.
  model.on("msg:custom", (data) => {
    for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
      for (let place = 0; place < (outputs?.length ?? 0); place++) {
        const html = outputs.get(place).data["text/html"];
        if (html?.includes(model.get("still_id")) && html !== data["text/html"]) {
          outputs.set(place, { output_type: "display_data", data, metadata: {} });
        }
      }
    }
  });
  return () => clearTimeout(timer);
}

// Hides the still for as long as this view exists and has a kernel.
function standInForStill(model, el) {
  const style = el.appendChild(document.createElement("style")), still = `.${model.get("still_id")}`;
  const choose = () => {
    const live = !el.closest(".jupyter-widgets-disconnected");
    el.classList.toggle("gv-live", live);
    style.textContent = live ? `${still}, .jp-OutputArea-child:has(> * > ${still}) { display: none }` : "";
  };
  choose();
  model.on("comm_live_update", () => setTimeout(choose)); // after ipywidgets has marked the panel
}
