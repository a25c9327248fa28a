
-- The two halves of the triggers that replicate a reference table; see fdw/triggers/replicate.c.

-- Runs with the privileges of whoever writes the table, but refuses any caller except the triggers.
CREATE FUNCTION shardwright.capture_change(relid oid, old_row tid, new_row tid) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_replicate_capture';

CREATE FUNCTION shardwright.replicate_changes() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_replicate_fire';
REVOKE ALL ON FUNCTION shardwright.replicate_changes() FROM PUBLIC;
