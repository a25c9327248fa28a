# Writes a psql script of random transactions for test/fault/random.sh.
# Variables: seed, first (the id of the first transaction), count, accounts.
#
# Account 0 is in a local table, account 1 in a reference table, and the rest in a distributed one.
# The script prints "try ID" before each write and "done ID SQLSTATE [SERIAL]" after it, "seen ID
# COUNT" for a look at what it has just committed, and "sum TOTAL".

function below(limit) {
	return int(rand() * limit)
}

function add(account, amount) {
	return "UPDATE " (account == 0 ? "vault" : account == 1 ? "fund" : "account") \
		" SET balance = balance + " amount " WHERE k = " account " \\; "
}

function record(id, source, target, amount) {
	return "INSERT INTO ledger (id, source, target, amount) VALUES (" \
		id ", " source ", " target ", " amount ")"
}

function write(id, sql, ending) {
	print "\\set serial ''\n\\echo try " id "\n" sql ending
	print "\\echo done " id " :SQLSTATE :serial\n\\if :ERROR\nROLLBACK;\n\\else"
	print "SELECT 'seen " id " ' || count(*) FROM ledger WHERE id = " id ";\n\\endif"
}

function transfer(id, source, target,    amount) {
	amount = 1 + below(9)
	write(id, "BEGIN \\; " add(source, -amount) add(target, amount) \
		record(id, source, target, amount) " \\; COMMIT", ";")
}

function sharded_account() {
	return 2 + below(accounts - 2)
}

function sum_in_one_view() {
	print "BEGIN ISOLATION LEVEL REPEATABLE READ;\n\\set total failed"
	print "SELECT sum(balance) AS total FROM account WHERE k % 2 = 0 \\gset\n\\if :ERROR\n\\else"
	print "SELECT 'sum ' || :total + sum(balance) FROM money WHERE k < 2 OR k % 2 = 1;\n\\endif"
	print "ROLLBACK;"
}

BEGIN {
	srand(seed)
	for (id = first; id < first + count; id++) {
		kind = below(20)
		if (kind < 7)
			transfer(id, sharded_account(), sharded_account())
		else if (kind < 9)
			transfer(id, below(2), sharded_account())
		else if (kind < 14)
			write(id, record(id, 0, 0, 0) " RETURNING serial", " \\gset")
		else if (kind < 17)
			print "SELECT 'sum ' || sum(balance) FROM money;"
		else if (kind < 19)
			print "SELECT 'sum ' || (SELECT sum(balance) FROM account) + balance + " \
				"(SELECT balance FROM fund) FROM vault;"
		else
			sum_in_one_view()
	}
}
