-- check_replicas(table) fails unless each worker has committed exactly the rows of the master.
\set QUIET on
\getenv worker_password SW_WORKER_PASSWORD
\getenv worker_user SW_WORKER_USER
CREATE EXTENSION dblink;
CREATE TABLE worker_login AS SELECT format('user=%s password=%s', :'worker_user', :'worker_password') AS login;

-- %s in a command stands for the replica.
CREATE FUNCTION on_replicas(master regclass, command text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT answer
    FROM shardwright.layout l, worker_login, shardwright.node n
    JOIN pg_foreign_server s ON s.srvname = n.server_name,
    dblink(array_to_string(s.srvoptions, ' ') || ' ' || login,
           format(command, format('%I.%I', CASE l.remote_schema WHEN 'public' THEN n.public_schema
                                           ELSE l.remote_schema END, l.remote_name))) AS (answer text)
    WHERE l.relid = master
$$;

CREATE FUNCTION check_replicas(master regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    digest text := 'SELECT count(*) || '' '' || coalesce(sum(hashtext(ROW(t.*)::text)), 0) FROM %s t';
    expected text;
    found text[] := ARRAY(SELECT on_replicas(master, digest));
BEGIN
    EXECUTE format(digest, master) INTO expected;
    IF found IS DISTINCT FROM ARRAY[expected, expected] THEN
        RAISE 'the replicas of % have %, and the master has %', master, found, expected;
    END IF;
END $$;
\set QUIET off
