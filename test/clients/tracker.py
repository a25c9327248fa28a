"""An issue tracker on SQLAlchemy and Alembic. It shards its tables if SHARDED is set, and prints what it sees."""
import contextlib
import enum
import os

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

engine = sa.create_engine('postgresql+psycopg2://', future=True, executemany_mode='values_plus_batch')
Base = orm.declarative_base()
State = enum.Enum('State', 'open done')
SHARDING = """
    SELECT create_reference_table('plan');
    SELECT create_distributed_table('account', 'id');
    SELECT create_distributed_table(name, 'account_id') FROM unnest('{project, task, comment}'::regclass[]) name
"""


class Plan(Base):
    __tablename__ = 'plan'
    id = sa.Column(sa.Integer, primary_key=True)


class Account(Base):
    __tablename__ = 'account'
    id = sa.Column(sa.Integer, sa.Identity(), primary_key=True)
    name = sa.Column(sa.Text, unique=True, nullable=False, comment='shown to members')
    plan_id = sa.Column(sa.ForeignKey('plan.id'), server_default='1')


class Project(Base):
    __tablename__ = 'project'
    id = sa.Column(sa.Integer, primary_key=True)
    account_id = sa.Column(sa.ForeignKey('account.id', ondelete='CASCADE'), nullable=False, index=True)
    name = sa.Column(sa.String(20))
    account = orm.relationship(Account)
    tasks = orm.relationship('Task', cascade='all, delete-orphan', passive_deletes=True, order_by='Task.id')
    __table_args__ = (sa.UniqueConstraint('account_id', 'name', name='one_name'),)


class Task(Base):
    __tablename__ = 'task'
    id = sa.Column(sa.BigInteger, primary_key=True)
    account_id = sa.Column(sa.ForeignKey('account.id', ondelete='CASCADE'), nullable=False)
    project_id = sa.Column(sa.ForeignKey('project.id', ondelete='CASCADE'), nullable=False)
    parent_id = sa.Column(sa.ForeignKey('task.id', ondelete='SET NULL'))
    state = sa.Column(sa.Enum(State), server_default='open')
    hours = sa.Column(sa.Integer, sa.CheckConstraint('hours > 0', name='takes_time'))
    minutes = sa.Column(sa.Integer, sa.Computed('hours * 60'))
    extra = sa.Column(postgresql.JSONB)
    version = sa.Column(sa.Integer, nullable=False, server_default='1')
    account = orm.relationship(Account)
    __mapper_args__ = {'version_id_col': version, 'eager_defaults': True}


class Comment(Base):
    __tablename__ = 'comment'
    id = sa.Column(sa.Integer, primary_key=True)
    account_id = sa.Column(sa.ForeignKey('account.id', ondelete='CASCADE'), nullable=False)
    task_id = sa.Column(sa.ForeignKey('task.id'), nullable=False)
    body = sa.Column(sa.Text)


@contextlib.contextmanager
def failing():
    try:
        yield
    except sa.exc.DBAPIError as error:
        fields = error.orig.diag
        print(type(error).__name__, fields.sqlstate, fields.schema_name, fields.table_name, fields.column_name,
              fields.constraint_name, fields.message_primary, fields.message_detail)
    except orm.exc.StaleDataError as error:
        print(error)
    else:
        raise AssertionError('no error')


def show(session, statement):
    print(*session.execute(statement), sep='\n')


def add_accounts(session, numbers):
    for number in numbers:
        account = Account(name=f'a{number}')
        session.add_all(Project(account=account, name=f'p{p}', tasks=[
            Task(account=account, hours=1 + (number + p + t) % 5, extra={'n': t}) for t in range(4)]) for p in range(2))
    session.flush()


def bulk_operations(session):
    add_accounts(session, range(3, 8))
    tasks = session.scalars(sa.select(Task).order_by(Task.id)).all()
    print([(task.id, task.account.name, task.minutes) for task in tasks])
    session.bulk_insert_mappings(Comment, [dict(account_id=t.account_id, task_id=t.id, body='hi') for t in tasks[8:]])
    session.bulk_update_mappings(Comment, [dict(id=n, body=f"it's {n}") for n in range(1, 30)])
    print(session.execute(sa.update(Task).where(Task.project_id == Project.id, Project.name == 'p1')
                          .values(state='done', parent_id=Task.id - 4).execution_options(synchronize_session='fetch')).rowcount)
    upsert = postgresql.insert(Project).values([dict(id=1, account_id=1, name='first'), dict(id=90, account_id=5, name='x')])
    show(session, upsert.on_conflict_do_update(index_elements=['id'], set_={'name': upsert.excluded.name}).returning(Project))
    show(session, postgresql.insert(Project).values(account_id=2, name='p0')
         .on_conflict_do_update(constraint='one_name', set_={'name': 'renamed'}).returning(Project))


def queries(session):
    for load in (orm.joinedload, orm.selectinload, orm.subqueryload):
        session.expunge_all()
        projects = session.scalars(sa.select(Project).options(load(Project.tasks)).order_by(Project.id).offset(3).limit(4))
        print([[task.id for task in project.tasks] for project in projects.unique()])
    show(session, sa.select(Account.name, Task.state, sa.func.sum(Task.hours)).join(Task.account)
         .where(Task.extra['n'].as_integer() > 0).group_by(Account.name, Task.state).order_by(Account.name, Task.state))
    line = sa.select(Task.id, Task.parent_id).where(Task.id == 14).cte(recursive=True)
    show(session, sa.select(line.union_all(sa.select(Task.id, Task.parent_id).join(line, line.c.parent_id == Task.id))))
    show(session, sa.select(Comment.id, Comment.body).order_by(Comment.id).execution_options(yield_per=10))


def integrity_errors(session):
    for row in (Account(name='a4'), Account(name='new', plan_id=7), Account(), Project(account_id=4, name='p0'),
                Project(id=2, account_id=6), Task(account_id=1, project_id=77), Task(account_id=1, project_id=1, hours=0)):
        with session.begin_nested():
            session.execute(sa.update(Comment).values(body=Comment.body + '!'))
            session.expunge_all()
            with failing(), session.begin_nested():
                session.execute(sa.delete(Comment).where(Comment.id > 5))
                session.add(row)
    with failing(), session.begin_nested():
        session.execute(sa.delete(Task).where(Task.id == 20))
    show(session, sa.select(sa.func.count(), sa.func.max(Comment.body)))


def row_locks(session):
    task = session.get(Task, 3)
    queue = sa.select(Task.id).where(Task.state == 'open').order_by(Task.id).limit(5)
    with orm.Session(engine) as other:
        show(other, queue.with_for_update(skip_locked=True))
        show(session, queue.with_for_update(skip_locked=True))
        with failing(), session.begin_nested():
            session.execute(queue.with_for_update(nowait=True, read=True))
        other.get(Task, 3).hours = 8
        other.commit()
    with failing(), session.begin_nested():
        task.hours = 9


def introspection(session):
    inspector = sa.inspect(session.connection())
    for table in sorted(inspector.get_table_names()):
        for ask in (inspector.get_columns, inspector.get_pk_constraint, inspector.get_foreign_keys, inspector.get_indexes,
                    inspector.get_unique_constraints, inspector.get_check_constraints):
            print(table, ask(table))
    print(inspector.get_foreign_table_names(), inspector.get_view_names(), sorted(inspector.get_sequence_names()))


def migration(session):
    context = MigrationContext.configure(session.connection(), opts={'compare_type': True})
    assert compare_metadata(context, Base.metadata) == []
    op = Operations(context)
    op.add_column('project', sa.Column('slug', sa.Text))
    op.execute("UPDATE project SET slug = 's' || id")
    op.alter_column('project', 'slug', nullable=False)
    op.create_unique_constraint('one_slug', 'project', ['slug'])
    op.add_column('task', sa.Column('due', sa.Date, server_default='2030-01-01'))
    op.create_index('by_due', 'task', ['due'], postgresql_where=sa.text("state = 'open'"))
    op.alter_column('comment', 'id', type_=sa.BigInteger)
    op.alter_column('comment', 'body', type_=postgresql.JSONB, postgresql_using='to_jsonb(body)')
    op.drop_constraint('comment_task_id_fkey', 'comment')
    op.create_foreign_key('of_task', 'comment', 'task', ['task_id'], ['id'], ondelete='CASCADE')
    op.execute("ALTER TYPE state ADD VALUE 'dropped'")


def deletion(session):
    session.delete(session.get(Project, 5))
    session.delete(session.get(Account, 2))
    session.flush()
    for table in Base.metadata.sorted_tables:
        show(session, sa.text(f'SELECT * FROM {table.name} ORDER BY id'))


def main():
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, session.begin():
        session.execute(sa.insert(Plan))
        add_accounts(session, range(1, 3))
        if os.environ['SHARDED']:
            session.execute(sa.text(SHARDING))
    for step in (bulk_operations, queries, integrity_errors, row_locks, migration, introspection, deletion):
        print('==', step.__name__)
        with orm.Session(engine) as session, session.begin():
            step(session)


main()
