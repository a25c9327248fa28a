# Reads the benchmark's samples, for the reports.
# Input, tab-separated: workload, system, metric, value. The system "about" holds a workload's
# title, goal and the peer that the goal is set against.
BEGIN { FS = "\t" }

!($1 in seen) { seen[$1]; workloads[++workload_count] = $1 }
$2 == "about" { about[$1, $3] = $4; next }
{ sample[$1, $2, $3, ++count[$1, $2, $3]] = $4 + 0; measured[$1, $3]; measured[$3] }

function median(workload, name, metric,    key, n, i, j, sorted) {
	key = workload SUBSEP name SUBSEP metric
	if (!(key in count))
		return ""
	n = count[key]
	for (i = 1; i <= n; i++) {
		for (j = i; j > 1 && sorted[j - 1] > sample[key, i]; j--)
			sorted[j] = sorted[j - 1]
		sorted[j] = sample[key, i]
	}
	return (sorted[int((n + 1) / 2)] + sorted[int(n / 2) + 1]) / 2
}

function ratio(top, bottom) {
	return top == "" || bottom == "" || bottom == 0 ? "" : top / bottom
}

function cell(format, value) {
	printf " %12s", value == "" ? "-" : sprintf(format, value)
}
