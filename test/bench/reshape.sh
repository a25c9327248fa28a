# shellcheck shell=bash disable=SC2154 # test/bench/run sets the variables
# The workloads that change tables: reshape, ddl and tenants.

# convert WORKLOAD CALL: times the call on table purchases, whose rows must not change.
convert() {
	local query='SELECT count(*), sum(hashtext(p::text)) FROM purchases p' started
	[[ -e $scratch/purchases.answer ]] || sql -c "$query" >"$scratch/purchases.answer"

	# Otherwise what the last step left to background analysis would fall on this one.
	sql -c 'ANALYZE purchases'
	checkpoint
	started=$EPOCHREALTIME
	peak_memory "$1" -c "SELECT $2" >/dev/null
	record "$1" rate "$RESHAPE_ROWS / ($EPOCHREALTIME - $started)"
	[[ $(sql -c "$query") == "$(<"$scratch/purchases.answer")" ]] || die "$1 changed the rows"
}

measure_reshape() {
	[[ $(sql -c "SELECT to_regclass('purchases')") ]] ||
		sql -v rows="$RESHAPE_ROWS" -f "$bench/purchases.sql"
	convert distribute \
		"create_distributed_table('purchases', 'purchase_id', shard_count => $SHARDS)"
	convert reshard "alter_distributed_table('purchases', shard_count => $((SHARDS * 3 / 2)),
		cascade_to_colocated => false)"
	convert rekey "alter_distributed_table('purchases', distribution_column => 'customer_id')"
	convert undistribute "undistribute_table('purchases')"
}

# time_each WORKLOAD METRIC EXPRESSION: a sample for each line of input, from its time "ms".
time_each() {
	sql -c '\timing on' -f - | awk -v prefix="$1\t$system\t$2\t" \
		"/^Time: / { ms = \$2; print prefix ($3) }" >>"$samples"
}

# repeat COUNT TEXT: lines in which & is the line's number.
repeat() {
	seq "$1" | sed "s/.*/$2/"
}

measure_ddl() {
	repeat 20 'CREATE TABLE empty_& (key bigint PRIMARY KEY, value text);' | sql
	repeat 20 "SELECT create_distributed_table('empty_&', 'key', shard_count => $SHARDS);" |
		time_each distribute-empty rate '1000 / ms'
	repeat 20 'ALTER TABLE empty_& ADD COLUMN extra int;' | time_each add-column rate '1000 / ms'
	repeat 20 'DROP TABLE empty_&;' | sql
}

# tenants_between FIRST LAST: a transaction for each.
tenants_between() {
	local statement='CREATE SCHEMA tenant_&' table
	for table in a b c d e; do
		statement+=" CREATE TABLE $table (key int PRIMARY KEY, value int)"
	done
	seq "$1" "$2" | sed "s/.*/$statement;/"
}

# measure_tenant METRIC FIRST: creates ten more tenants, then queries the last.
measure_tenant() {
	local schema=tenant_$(($2 + 9))
	tenants_between "$2" $(($2 + 9)) | time_each tenant-create "$1" 'ms * 1000'
	sql -c "INSERT INTO $schema.a VALUES (1, 1)" -c "INSERT INTO $schema.b VALUES (1, 1)"
	repeat 2000 "SELECT 1 \/ count(*) FROM $schema.a JOIN $schema.b USING (key) WHERE key <= &;" |
		time_each tenant-query "$1" 'ms * 1000'
}

measure_tenants() {
	export PGOPTIONS='-c citus.enable_schema_based_sharding=on'
	tenants_between 1 10 | sql
	measure_tenant few 11
	tenants_between 21 "$TENANTS" | sql
	on_workers -U postgres -c 'VACUUM ANALYZE' -c CHECKPOINT
	sql -c 'VACUUM ANALYZE pg_class, pg_attribute, pg_depend, pg_type' -c CHECKPOINT
	measure_tenant many $((TENANTS + 1))
}

run_changes() {
	local round step
	case $1 in
	reshape)
		for step in distribute reshard rekey undistribute; do
			describe "$step" "${step^} $RESHAPE_ROWS rows" 2 citus
		done
		;;
	ddl)
		describe distribute-empty "Distribute an empty table" 1 citus
		describe add-column "ADD COLUMN" 1 citus
		;;
	tenants)
		describe tenant-create "Create a tenant of 5 tables" 1 citus
		describe tenant-query "A tenant's join" 1 citus
		on_systems shardwright measure_tenants
		return
		;;
	esac
	for ((round = 0; round < ROUNDS; round++)); do
		on_systems 'shardwright|citus' "measure_$1"
	done
}
