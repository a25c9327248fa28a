# Prints the medians of the samples of all workloads but the analytics suites.
BEGIN { system_count = split(systems, names, " ") }

function label(workload) {
	printf "%-36s", (workload, "title") in about ? about[workload, "title"] : workload
}

function table(heading, metric, format,    w, s) {
	if (!(metric in measured))
		return
	printf "\n%s\n%-36s", heading, ""
	for (s = 1; s <= system_count; s++)
		cell("%s", names[s])
	print ""
	for (w = 1; w <= workload_count; w++) {
		if (!((workloads[w], metric) in measured))
			continue
		label(workloads[w])
		for (s = 1; s <= system_count; s++)
			cell(format, median(workloads[w], names[s], metric))
		print ""
	}
}

function speed_up(workload, peer) {
	return ratio(median(workload, "shardwright", "rate"), median(workload, peer, "rate"))
}

function ratios(    w, workload, peer, reached) {
	if (!("rate" in measured))
		return
	printf "\nShardwright's rate, times that of\n%-36s %12s %12s %12s   goal\n", "", "plain", \
		"postgres_fdw", "citus"
	for (w = 1; w <= workload_count; w++) {
		workload = workloads[w]
		if (!((workload, "rate") in measured))
			continue
		label(workload)
		cell("%.2f", speed_up(workload, "plain"))
		cell("%.2f", speed_up(workload, "postgres_fdw"))
		cell("%.2f", speed_up(workload, "citus"))
		peer = about[workload, "against"]
		reached = speed_up(workload, peer)
		# With fsync on, the one goal is to keep up with Citus.
		goal = fsync == "on" && peer == "citus" ? 1 : about[workload, "goal"] + 0
		printf "   %s x %s%s\n", goal, peer, (reached == "" ? "" : reached >= goal ? ", met" : ", MISSED")
	}
}

function beside_reader(    kept) {
	if (!("writes a CPU second" in measured))
		return
	printf "\nTransfers, alone and beside a reader\n%-36s %12s %12s %12s\n", "", "alone", "beside", "kept"
	compare_runs("writes a second")
	print ""
	kept = compare_runs("writes a CPU second")
	printf "   0.8%s\n", kept == "" ? "" : (kept >= 0.8 ? ", met" : ", MISSED")
	printf "%-36s %12s", "reads a second", "-"
	cell("%.0f", median("beside", "shardwright", "reads a second"))
	print ""
}

function compare_runs(metric,    alone, beside) {
	alone = median("alone", "shardwright", metric)
	beside = median("beside", "shardwright", metric)
	printf "%-36s", metric
	cell("%.0f", alone)
	cell("%.0f", beside)
	cell("%.2f", ratio(beside, alone))
	return ratio(beside, alone)
}

END {
	table("Transactions a second (COPY and reshaping: rows)", "rate", "%.0f")
	ratios()
	beside_reader()
	table("Coordinator CPU, microseconds a transaction (COPY: a row)", "cpu", "%.1f")
	table("Messages to workers, a transaction", "messages", "%.1f")
	table("Round trips, a transaction", "trips", "%.1f")
	table("COPY with the constraint, times as long (goal: at most 2.5)", "slowdown", "%.2f")
	table("Round trips that it adds to a one-row INSERT (goal: at most 1)", "added", "%.0f")
	table("Rebalancing onto one more worker, seconds (goal: half of Citus's)", "seconds", "%.2f")
	table("Longest transaction meanwhile, milliseconds (goal: under 1,000)", "pause", "%.0f")
	table("Shards of a table that moved", "moved", "%.0f")
	table("Planning at 32 shards, microseconds", "32", "%.0f")
	table("Planning at 1,024 shards, microseconds (goal: as at 32)", "1024", "%.0f")
	table("With 10 tenants, microseconds", "few", "%.0f")
	table("With " tenants " tenants, microseconds (goal: within 20%)", "many", "%.0f")
	table("Peak private memory of the backend, MB (goal: under 100; streams are " stream_mb " MB)", \
		"memory", "%.1f")
}
