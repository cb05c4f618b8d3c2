import { logIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form, textField } from "../lib/form.js";
import { notice } from "../lib/parts.js";

export const brand = () => h("div.brand", {}, h("img", { src: "logo.svg", alt: "", width: 28, height: 28 }), "Warren");

/** enter runs after a good login. error, if given, is why an earlier login could not go on. */
export function loginView(enter, error) {
  const fields = [
    textField("username", "Username", { required: true, autocomplete: "username" }),
    textField("password", "Password", { type: "password", autocomplete: "current-password" }),
  ];
  const login = form(fields, h("button.primary", { type: "submit" }, "Log in"), async ({ username, password }) => {
    await logIn(username, password);
    await enter();
  });
  const title = h("h1", {}, "Log in to the console");
  return h("main.login", {}, brand(), h("section.card", {}, title, error && notice(error.message), login));
}
