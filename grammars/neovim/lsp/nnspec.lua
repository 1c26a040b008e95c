return {
  cmd = { "nnspec", "lsp" },
  filetypes = { "nnspec" },
  on_attach = function(_, buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  end,
}
