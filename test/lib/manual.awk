# Splits a page of the manual into TO.sql for the coordinator, TO.workers, and TO.expected.

function write_block(shown) {
	if (block ~ /^-- On each worker/)
		printf "%s", block >(to ".workers")
	else if (shown)
		printf "\\unset ON_ERROR_STOP\n\\echo @shown\n%s\\echo @end\n", block >(to ".sql")
	else
		printf "\\set ON_ERROR_STOP\n%s", block >(to ".sql")
	block = ""
}

BEGIN { printf "" >(to ".workers"); printf "" >(to ".expected") }
/^```/ {
	kind = substr($0, 4)
	if (kind != "")
		write_block(kind == "text")
	next
}
kind == "sql" { block = block $0 "\n" }
kind == "text" && /./ { print >(to ".expected") }
END { write_block(0) }
