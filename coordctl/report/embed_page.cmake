# Joins FILES into one page, and writes it to OUTPUT as a C++ string literal. The first file is the
# frame, whose comments <!--html-->, <!--css--> and <!--js--> stand for the other files.
cmake_minimum_required(VERSION 3.25)

list(POP_FRONT FILES frame)
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(REGEX MATCH "[a-z]+$" kind ${path})
  string(APPEND ${kind} "${text}")
endforeach()

# The modules become one, so imports go, and top-level names must differ between files.
string(REGEX REPLACE "import {[^}]*} from \"[^\"]*\";\n" "" js "${js}")

file(READ ${frame} page)
string(REPLACE "<!--html-->" "${html}" page "${page}")
string(REPLACE "<!--css-->" "<style>\n${css}</style>" page "${page}")
string(REPLACE "<!--js-->" "<script type=\"module\">\n${js}</script>" page "${page}")
file(WRITE ${OUTPUT} "R\"coord_page(${page})coord_page\"\n")
