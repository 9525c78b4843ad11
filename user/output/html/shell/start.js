/* Reads the page's data, and hands it to the page's own render(). */
/* global el, fill, render */

/* The theme follows the system's until the button is used. */
function themeButton() {
    const root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)");
    const button = el("button", {id: "theme"});
    button.addEventListener("click", () => choose(root.dataset.theme !== "dark"));
    function choose(isDark) {
        root.dataset.theme = isDark ? "dark" : "light";
        fill(button, isDark ? "Light theme" : "Dark theme");
    }
    system.addEventListener("change", () => choose(system.matches));
    choose(system.matches);
    return button;
}

function readData() {
    try {
        return JSON.parse(document.getElementById("data").textContent);
    } catch (error) {
        return null;
    }
}

document.addEventListener("DOMContentLoaded", () => {
    const main = document.querySelector("main"), data = readData();
    document.querySelector("header").append(themeButton());
    if (data)
        render(data, fill(main));
    else
        fill(main, el("p", {class: "card worse", role: "alert"},
                      "This file is cut off or damaged. Copy it again, or write it anew."));
});
