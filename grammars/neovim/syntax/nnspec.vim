if exists("b:current_syntax")
  finish
endif

syntax keyword nnspecDeclaration net block data train let as input output state
syntax keyword nnspecKeyword import expect residual shortcut scan repeat for in if else of and or not
syntax keyword nnspecBoolean true false
syntax match nnspecOperator /->/
syntax match nnspecLayer /\<\h\w*\ze(/
syntax match nnspecLayer /\%(^\s*\|->\s*\|{\s*\)\@<=\h\w*\ze\s*\%(->\|}\|#\|$\|as\>\)/
syntax match nnspecNumber /\<\d[0-9_]*\%(\.\d*\)\=\%([eE][+-]\=\d\+\)\=/
syntax region nnspecString start=/\z(["']\)/ skip=/\\./ end=/\z1/ oneline
syntax match nnspecComment /#.*/

highlight default link nnspecDeclaration Keyword
highlight default link nnspecKeyword Statement
highlight default link nnspecBoolean Boolean
highlight default link nnspecOperator Operator
highlight default link nnspecLayer Function
highlight default link nnspecNumber Number
highlight default link nnspecString String
highlight default link nnspecComment Comment

let b:current_syntax = "nnspec"
