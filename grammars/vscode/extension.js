// Starts `nnspec lsp` for .nn files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("nnspec").get("path"), args: ["lsp"] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "nnspec" }));
  client = new LanguageClient("nnspec", "nnspec", server, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
