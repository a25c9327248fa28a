-- Prints nothing if the command fails with that SQLSTATE, and for 0A000 with a hint.
CREATE PROCEDURE expect(wanted text, command text) LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    BEGIN
        EXECUTE command;
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        IF SQLSTATE = wanted AND (wanted <> '0A000' OR hint <> '') THEN
            RETURN;
        END IF;
        RAISE;
    END;
    RAISE 'no error';
END
$$;
