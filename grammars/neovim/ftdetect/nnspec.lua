vim.filetype.add({ extension = { nn = "nnspec" } })
