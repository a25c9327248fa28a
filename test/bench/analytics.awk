# Prints an analytics suite's results. Its workloads are the queries.
$3 == "failure" { failure[$1, $2] = $4 }

function elapsed(query, name) {
	return (query, name) in failure ? "" : median(query, name, "ms")
}

function row(heading, ours, plain, citus) {
	printf "%-28s", heading
	cell("%.0f", ours)
	cell("%.0f", plain)
	cell("%.0f", citus)
	cell("%.2f", ratio(plain, ours))
	cell("%.2f", ratio(citus, ours))
}

function query_row(query,    s, ours) {
	printf "%-28s", query
	for (s = 1; s <= 3; s++) {
		if ((query, names[s]) in failure)
			cell("%s", failure[query, names[s]])
		else
			cell("%.0f", elapsed(query, names[s]))
	}
	ours = elapsed(query, "shardwright")
	cell("%.2f", ratio(elapsed(query, "plain"), ours))
	cell("%.2f", ratio(elapsed(query, "citus"), ours))
	cell("%.0f", median(query, "shardwright", "bytes"))
	print ""
}

# Over the queries that the first "compared" systems all answered. Writes are left out.
function summary(compared,    w, s, n, total, logs, means) {
	for (w = 1; w <= workload_count; w++) {
		for (s = 1; s <= compared && elapsed(workloads[w], names[s]) != ""; s++)
			continue
		if (s <= compared || workloads[w] ~ /^insert/)
			continue
		n++
		for (s = 1; s <= compared; s++) {
			total[s] += elapsed(workloads[w], names[s])
			logs[s] += log(elapsed(workloads[w], names[s]))
		}
	}
	if (n == 0)
		return
	for (s = 1; s <= compared; s++)
		means[s] = exp(logs[s] / n)
	row("Total of " n, total[1], total[2], total[3])
	print ""
	row("Geometric mean of " n, means[1], means[2], means[3])
	print ""
}

END {
	split("shardwright plain citus", names, " ")
	printf "%-28s %12s %12s %12s %12s %12s %12s\n", "", names[1], names[2], names[3], "x plain", \
		"x citus", "bytes"
	for (w = 1; w <= workload_count; w++)
		query_row(workloads[w])
	summary(2)
	summary(3)
}
