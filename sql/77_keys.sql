
-- The triggers of keys that no worker can enforce; see fdw/triggers/foreign_key_twin.c and unique.c.

-- Runs with the privileges of whoever writes the table, but refuses any caller except the triggers.
CREATE FUNCTION shardwright.note_key_row(relid oid, old_row tid, new_row tid, constraint_id oid)
    RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_foreign_key_note_row';

CREATE FUNCTION shardwright.enforce_key() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_foreign_key_fire_twin';
REVOKE ALL ON FUNCTION shardwright.enforce_key() FROM PUBLIC;

CREATE FUNCTION shardwright.keep_unique() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_unique_trigger';
REVOKE ALL ON FUNCTION shardwright.keep_unique() FROM PUBLIC;
