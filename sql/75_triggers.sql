
-- Passes an event to an AFTER ROW trigger of a distributed table; see fdw/triggers/relay.c.
CREATE FUNCTION shardwright.relay_event() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'sw_relay_fire';
REVOKE ALL ON FUNCTION shardwright.relay_event() FROM PUBLIC;
