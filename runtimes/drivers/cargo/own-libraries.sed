# Turns Cargo's JSON messages into rustc's options for the libraries that were built from folders.
/"reason":"compiler-artifact","package_id":"path\+/!d
s/.*"filenames":\[("[^"]*",)*"([^"]*\/lib([^"\/-]*)[^"\/]*\.rlib)".*/--extern=\3=\2/p
/"kind":\["proc-macro"\]/s/.*"filenames":\["([^"]*\/lib([^"\/-]*)[^"\/]*\.so)".*/--extern=\2=\1/p
